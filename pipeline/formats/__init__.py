"""Files that users bring and take away: lists, vectors and stored models."""
