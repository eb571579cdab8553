//! Losses on linear predictors, and regression.
