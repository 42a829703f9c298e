"""From stored predictions to the frames that the commands and the report share."""
