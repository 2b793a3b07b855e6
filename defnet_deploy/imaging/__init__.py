"""From a file to the network's input and back; shared by training and inference."""
