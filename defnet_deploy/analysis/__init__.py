"""What a mask says about its photo: whether to trust it, and the vessels' measurements."""
