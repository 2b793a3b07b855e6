"""`defnet withdraw`: erases some photos from a results folder, and names what only the user can erase."""
