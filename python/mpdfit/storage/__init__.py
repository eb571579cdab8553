"""Files and pickles of fits, summaries and priors. `docs/storage.md` gives the format."""
