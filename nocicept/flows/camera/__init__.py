"""Names what is wrong with a camera's frames, and stops only the picks that would fail."""
