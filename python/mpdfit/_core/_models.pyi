"""Gibbs posteriors and regression."""
