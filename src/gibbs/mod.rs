//! Gibbs posteriors: iteration and the choice of rate.
