"""Only a name that the first release's pickles hold."""
