#include "base/parallel.h"

#include <pthread.h>

#include "base/util.h"

unsigned parallel_share_count(size_t items, size_t min_share_items, unsigned threads)
{
    return (unsigned)max_u64(
        min_u64(min_u64(threads, PARALLEL_MAX_SHARES), items / min_share_items), 1);
}

void parallel_run(void *(*run)(void *), void *shares, size_t share_bytes, unsigned count)
{
    pthread_t threads[PARALLEL_MAX_SHARES];
    unsigned started = 0;

    while (started + 1 < count && pthread_create(&threads[started], NULL, run,
                                                 (char *)shares + started * share_bytes) == 0)
        started++;
    for (unsigned i = started; i < count; i++)
        run((char *)shares + i * share_bytes);
    while (started)
        pthread_join(threads[--started], NULL);
}
