/* Runs a plan: turns its paths and lists into files for the inspector, and tidies up afterwards. */
#ifndef SUMFS_SCRUB_SURVEY_H
#define SUMFS_SCRUB_SURVEY_H

#include "scrub/plan.h"

struct survey;

/* The plan outlives the survey. Returns NULL when out of memory. */
struct survey *survey_new(const struct plan *plan);

/* Goes on after errors, and stops at an interrupt. What was finished is stored either way. */
void survey_run(struct survey *survey);

/* Another thread may ask while it runs. bytes_done then includes the files under way. */
struct totals survey_progress(struct survey *survey);

/* Frees the survey, and returns its final totals. */
struct totals survey_end(struct survey *survey);

#endif
