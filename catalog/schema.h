/* The catalogue's tables, and the steps between their versions. sumfs-format(5) describes them. */
#ifndef SUMFS_CATALOG_SCHEMA_H
#define SUMFS_CATALOG_SCHEMA_H

#include "catalog/sql.h"

/* Whether no table was ever made. */
bool schema_is_empty(struct catalog *catalog);

/* Brings the tables up to date, and fails for those of a later release. */
void schema_migrate(struct catalog *catalog);

#endif
