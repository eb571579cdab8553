"""The model classes. They are all exported from `mpdfit` itself."""
