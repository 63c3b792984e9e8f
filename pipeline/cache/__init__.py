"""What an experiment keeps on disk between runs."""
