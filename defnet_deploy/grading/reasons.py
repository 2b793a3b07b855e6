"""The reasons for a poor grade that the network tells apart. Their order is that of its outputs."""

BLURRED, HAZY, NOISY, COMPRESSED = "blurred", "hazy", "noisy", "compressed"
DOUBLE_IMAGE, LASHES, OBSCURED = "double image", "lashes or eyelid", "partly obscured"
TOO_DARK, OVEREXPOSED, MARKED = "too dark", "overexposed", "bleeding or marks"
DAMAGE = BLURRED, HAZY, NOISY, COMPRESSED, DOUBLE_IMAGE, LASHES, OBSCURED, TOO_DARK, OVEREXPOSED, MARKED
"""What can be wrong with one place of a fundus photo."""

ORDINARY, WIDE_FIELD, NOT_A_FUNDUS = "", "wide field", "not a fundus"
SUBTRACTED, SWAPPED = "mean colour subtracted", "red and blue swapped"
PICTURES = ORDINARY, WIDE_FIELD, NOT_A_FUNDUS, SUBTRACTED, SWAPPED
"""What a picture can be as a whole."""
