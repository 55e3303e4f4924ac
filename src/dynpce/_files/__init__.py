"""Tables as people save them, and files that are written whole or not at all."""
