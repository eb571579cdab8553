"""From an elaborate model to a cheap one: a student, a few predictors, or a decision rule."""

from mpdfit.distillation.decision import Decision, decide
from mpdfit.distillation.selection import Selection, select
from mpdfit.distillation.students import Distillation, distill
from mpdfit.distillation.teachers import Teacher

__all__ = ["Decision", "Distillation", "Selection", "Teacher", "decide", "distill", "select"]
