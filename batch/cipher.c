#include "batch/cipher.h"

#include <errno.h>
#include <semaphore.h>
#include <string.h>

_Static_assert(PAGES_PER_RUN <= RESERVE_MAX_JOBS, "a run of pages is one reservation");

struct cipher_request {
    struct reservation reservation;
    const struct page_run *run;
    sem_t done;
    int error;
};

int cipher_describe(struct cipher_job *job, struct page_keys *keys, bool decrypt,
                    const struct page_message *message)
{
    *job = (struct cipher_job){0};
    if (page_keys_select(keys, message->aad) < 0)
        return -EIO;
    *job = (struct cipher_job){
        .length = CIPHER_PAYLOAD_BYTES,
        .aad_bytes = (uint16_t)message->gcm.aad_bytes,
        .decrypt = decrypt,
    };
    memcpy(job->key, keys->key, GCM_KEY_BYTES);
    memcpy(job->aad, message->gcm.aad, message->gcm.aad_bytes);
    memcpy(job->nonce, message->gcm.nonce, GCM_NONCE_BYTES);
    if (decrypt)
        memcpy(job->tag, message->tag, GCM_TAG_BYTES);
    return 0;
}

static void deliver(struct reservation *reservation, const struct batch *batch, int error)
{
    struct cipher_request *request = CONTAINER_OF(reservation, struct cipher_request, reservation);
    const struct cipher_result *results = batch->cipher_results + reservation->start.cipher_jobs;

    error = error ? error : request->error;
    for (size_t i = 0; i < request->run->count && !error; i++) {
        const struct page_message *message = &request->run->messages[i];

        if (!request->run->decrypt)
            memcpy(message->tag, results[i].tag, GCM_TAG_BYTES);
        else if (!results[i].authentic)
            error = -EBADMSG;
        if (!error)
            memcpy(message->gcm.out,
                   batch->output + reservation->start.output_bytes + i * CIPHER_PAYLOAD_BYTES,
                   CIPHER_PAYLOAD_BYTES);
    }
    request->error = error;
    sem_post(&request->done);
}

static int run_pages(struct page_engine *engine, const struct page_run *run)
{
    struct batcher *batcher = CONTAINER_OF(engine, struct cipher_engine, engine)->batcher;
    size_t bytes = run->count * CIPHER_PAYLOAD_BYTES;
    struct cipher_request request = {
        .reservation.size = {.input_bytes = bytes,
                             .output_bytes = bytes,
                             .cipher_jobs = run->count},
        .reservation.flags = RESERVE_URGENT | RESERVE_OUTPUT,
        .reservation.deliver = deliver,
        .run = run,
    };
    int error = batcher_reserve(batcher, &request.reservation);

    if (error)
        return error;
    for (size_t i = 0; i < run->count; i++) {
        struct cipher_job *job =
            &request.reservation.batch->cipher_jobs[request.reservation.start.cipher_jobs + i];

        if (cipher_describe(job, run->keys, run->decrypt, &run->messages[i]))
            request.error = -EIO;
        job->input_offset =
            (uint32_t)(request.reservation.start.input_bytes + i * CIPHER_PAYLOAD_BYTES);
        job->output_offset =
            (uint32_t)(request.reservation.start.output_bytes + i * CIPHER_PAYLOAD_BYTES);
        memcpy(request.reservation.batch->input + job->input_offset, run->messages[i].gcm.in,
               CIPHER_PAYLOAD_BYTES);
    }
    sem_init(&request.done, 0, 0);
    batcher_submit(batcher, &request.reservation);
    while (sem_wait(&request.done) < 0)
        continue;
    sem_destroy(&request.done);
    return request.error;
}

void cipher_engine_init(struct cipher_engine *cipher, struct batcher *batcher)
{
    *cipher = (struct cipher_engine){{run_pages}, batcher};
}
