"""Reads GraphML, GEXF, GML and Pajek."""
