# A template lists offsets from the character being tagged.
templates: [[-2], [-1], [0], [1], [2]]
