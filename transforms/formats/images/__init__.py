"""Plain functions that check, convert and resize images. Import the module that you need: some load codecs."""
