"""The files of computer-assisted translation (CAT) tools: TMX, XLIFF with its dialects, and PO."""
