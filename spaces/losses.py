"""The values that a space's `loss` and `topology_loss` keys take."""

# `trainables.losses.add_loss` adds the users' own.
LOSSES = {
    "bce_dice": "dice_weight x Dice, and binary cross-entropy for the rest",
    "dice": "Dice, summed over the batch",
    "bce": "Binary cross-entropy",
    "log_cosh_dice": "log(cosh(Dice))",
}

TOPOLOGY_LOSSES = {
    "none": "No topology term",
    "cl_dice": "Soft clDice: each soft skeleton should lie inside the other mask",
    "skeleton_recall": "Skeleton Recall: the prediction should cover the true skeleton",
}
