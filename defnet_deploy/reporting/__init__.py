"""An offline HTML report of a results folder."""
