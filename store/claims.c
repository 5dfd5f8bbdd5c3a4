#include "store/claims.h"

#include <errno.h>
#include <sys/xattr.h>

#include "store/shatag.h"

static enum claim_source source_of(const char *name)
{
    if (strcmp(name, EVIDENCE_ATTRIBUTE) == 0)
        return CLAIM_EVIDENCE;
    if (strcmp(name, SHATAG_DIGEST_ATTRIBUTE) == 0)
        return CLAIM_SHATAG;
    return digest_xattr_alg(name) < 0 ? CLAIM_NONE : CLAIM_DIGEST_XATTR;
}

/* Most files have none, which one call shows. */
static unsigned possible_sources(int fd)
{
    char names[1024];
    ssize_t length = flistxattr(fd, names, sizeof(names));
    unsigned sources = length < 0 ? CLAIM_ALL : 0;

    for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1)
        sources |= CLAIM_BIT(source_of(names + at));
    return sources;
}

/* It has the form of a record: that of the refuted content, with the digests that were expected. */
static int load_evidence(struct claims *claims, struct inode inode, const struct master_key *master)
{
    struct record_entries entries;
    struct file_keys keys = {0};
    struct record record;
    int error = record_load_as(ROLE_EVIDENCE, inode, master, &keys, &record, &entries);

    keys_clear(&keys);
    claims->evidence_damaged = error == -EBADMSG;
    if (error)
        return error == -ENODATA || error == -EBADMSG ? 0 : error;
    claims->of[CLAIM_EVIDENCE] = (struct claim){record.whole_algs, record.whole};
    claims->refuted = (struct content_id){record.size, record.file_csum};
    claims->refuted_block_shift = record.block_shift;
    claims->refuted_mtime = record.mtime;
    return 0;
}

int claims_load(struct claims *claims, unsigned sources, unsigned xattr_algs, struct inode inode,
                const struct master_key *master, struct timespec mtime)
{
    struct claim *tag = &claims->of[CLAIM_SHATAG], *xattrs = &claims->of[CLAIM_DIGEST_XATTR];

    for (int source = 0; source < CLAIM_SOURCES; source++)
        claims->of[source].algs = 0;
    sources &= sources ? possible_sources(inode.fd) : 0;
    if ((sources & CLAIM_BIT(CLAIM_SHATAG)) && shatag_read(inode, mtime, &tag->digests))
        tag->algs = DIGEST_BIT(DIGEST_SHA256);
    /* On ciphertext, they would be another program's digests of that. */
    if ((sources & CLAIM_BIT(CLAIM_DIGEST_XATTR)) && !master)
        xattrs->algs = digest_xattrs_load(inode, xattr_algs, &xattrs->digests);
    claims->evidence_damaged = false;
    claims->has_evidence = sources & CLAIM_BIT(CLAIM_EVIDENCE);
    return claims->has_evidence ? load_evidence(claims, inode, master) : 0;
}

int claims_store_evidence(const struct claims *claims, struct inode inode,
                          const struct file_keys *keys)
{
    struct record record = {
        .block_shift = claims->refuted_block_shift,
        .size = claims->refuted.size,
        .mtime = claims->refuted_mtime,
        .file_csum = claims->refuted.file_csum,
        .whole_algs = claims->of[CLAIM_EVIDENCE].algs,
        .whole = claims->of[CLAIM_EVIDENCE].digests,
    };
    struct record_entries none;
    struct record_bytes encoded;

    none.count = 0;

    int error = record_encode(&encoded, &record, &none);
    if (!error)
        error = record_allow_evidence(inode);
    return error ? error : record_store_as(ROLE_EVIDENCE, inode, keys, &encoded);
}

int claims_remove(unsigned sources, struct inode inode)
{
    int error = sources & CLAIM_BIT(CLAIM_SHATAG) ? shatag_remove(inode) : 0;

    if (!error && (sources & CLAIM_BIT(CLAIM_EVIDENCE)))
        error = stat_overlay_remove_attribute(inode, EVIDENCE_ATTRIBUTE);
    return error;
}
