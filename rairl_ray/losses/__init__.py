"""Pure functions of tensors [member, row, width], each with its equation."""
