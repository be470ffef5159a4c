"""From files and tables to encoded blocks."""
