"""Rules that judge one snapshot at a time, whether probed, pasted or planned."""
