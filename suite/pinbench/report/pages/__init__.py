"""`pinbench report`: from any mix of documents to panels, and from those to a file of each format."""
