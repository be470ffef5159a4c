"""The one grower: level by level over all blocks, then subtree by subtree. Start at `grower.py`.

A *stage* is some blocks whose large nodes grow together. It ends by sorting their rows by node into *runs*. A *part* is
the rows of a few nodes, which one worker finishes; the smallest nodes are *twigs*. Finished nodes are put away in
*pieces*, and those are joined breadth first into *stretches* of the model.
"""
