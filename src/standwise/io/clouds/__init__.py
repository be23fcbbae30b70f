"""Point clouds: LAS, LAZ and COPC files, read as heights above the ground."""
