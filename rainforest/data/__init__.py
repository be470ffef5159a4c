"""From files and tables to encoded blocks. `opening.py` opens what users pass, and `dataset.py` encodes it."""
