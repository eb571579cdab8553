//! A Gaussian posterior by a few tempered rounds, and its check.
