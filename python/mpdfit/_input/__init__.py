"""From the containers that users hold to the arrays that the core reads."""
