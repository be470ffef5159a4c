"""The one grower: level by level over all blocks, then subtree by subtree."""
