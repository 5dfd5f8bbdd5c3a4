#include "cache/cipher.h"

#include <errno.h>
#include <semaphore.h>
#include <string.h>

_Static_assert(PAGES_PER_RUN <= CLAIM_MAX_JOBS, "a run of pages is one claim");

struct trip {
    struct claim claim;
    const struct page_run *run;
    sem_t done;
    int error;
};

void cipher_describe(struct cipher_job *job, const uint8_t *key, bool decrypt,
                     const struct page_message *message)
{
    *job = (struct cipher_job){
        .length = PAGE_BYTES,
        .aad_bytes = (uint16_t)message->gcm.aad_bytes,
        .decrypt = decrypt,
    };
    memcpy(job->key, key, GCM_KEY_BYTES);
    memcpy(job->aad, message->gcm.aad, message->gcm.aad_bytes);
    memcpy(job->nonce, message->gcm.nonce, GCM_NONCE_BYTES);
    if (decrypt)
        memcpy(job->tag, message->tag, GCM_TAG_BYTES);
}

static void deliver(struct claim *claim, const struct batch *batch, int error)
{
    struct trip *trip = CONTAINER_OF(claim, struct trip, claim);
    const struct cipher_result *results = batch->cipher_results + claim->start.cipher_jobs;

    for (size_t i = 0; i < trip->run->count && !error; i++) {
        const struct page_message *message = &trip->run->messages[i];

        if (!trip->run->decrypt)
            memcpy(message->tag, results[i].tag, GCM_TAG_BYTES);
        else if (!results[i].authentic)
            error = -EBADMSG;
        if (!error)
            memcpy(message->gcm.out, batch->output + claim->start.output_bytes + i * PAGE_BYTES,
                   PAGE_BYTES);
    }
    trip->error = error;
    sem_post(&trip->done);
}

static int run_pages(struct page_engine *engine, const struct page_run *run)
{
    struct batcher *batcher = CONTAINER_OF(engine, struct cipher_engine, engine)->batcher;
    size_t bytes = run->count * PAGE_BYTES;
    struct trip trip = {
        .claim.size = {.input_bytes = bytes, .output_bytes = bytes, .cipher_jobs = run->count},
        .claim.flags = CLAIM_URGENT | CLAIM_OUTPUT,
        .claim.deliver = deliver,
        .run = run,
    };
    int error = batcher_claim(batcher, &trip.claim);

    if (error)
        return error;
    for (size_t i = 0; i < run->count; i++) {
        struct cipher_job *job = &trip.claim.batch->cipher_jobs[trip.claim.start.cipher_jobs + i];

        cipher_describe(job, run->key, run->decrypt, &run->messages[i]);
        job->input_offset = (uint32_t)(trip.claim.start.input_bytes + i * PAGE_BYTES);
        job->output_offset = (uint32_t)(trip.claim.start.output_bytes + i * PAGE_BYTES);
        memcpy(trip.claim.batch->input + job->input_offset, run->messages[i].gcm.in, PAGE_BYTES);
    }
    sem_init(&trip.done, 0, 0);
    batcher_submit(batcher, &trip.claim);
    while (sem_wait(&trip.done) < 0)
        continue;
    sem_destroy(&trip.done);
    return trip.error;
}

void cipher_engine_init(struct cipher_engine *cipher, struct batcher *batcher)
{
    *cipher = (struct cipher_engine){{run_pages}, batcher};
}
