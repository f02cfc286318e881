"""A graph whose arcs are spread over hosts: building it there, and moving its rows."""
