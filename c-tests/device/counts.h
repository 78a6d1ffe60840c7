/* The entries of stand_in_counts: what is held now, and from OPENS on how often something was done. */
enum { RETAINS, STREAMS, MODULES, PINNED_BUFFERS, MAPPINGS, OPENS, COPIES, LAUNCHES, COUNTS };
