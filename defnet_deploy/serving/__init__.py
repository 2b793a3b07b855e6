"""One warm model behind HTTP. Nothing of a request reaches the disk or a log."""
