"""Where photos are worked on: threads, child processes or Ray. It knows nothing of what the work is."""
