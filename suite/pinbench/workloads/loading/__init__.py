"""Decoding, augmenting and batching JPEG images with a framework's own loader."""
