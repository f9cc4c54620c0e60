"""One backbone a file. The file's name is what `model.backbone` calls it."""
