/* The sections of the set-up script that create the publications and the slots, one of each for each shard. No I/O. */
#pragma once

#include "script_builder.h"

/* Writes the publications, inside the script's transaction. */
void script_write_publications(struct script_builder *builder);
/* Writes the slots and the shards' command lines. The transaction must have ended: a slot cannot be created in one that
 * has written, nor before its publication is committed. */
void script_write_slots(struct script_builder *builder);
