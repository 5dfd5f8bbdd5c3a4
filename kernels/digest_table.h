/*
 * The one table of digest algorithms. digest.h expands it into the enum and the masks, digest.c
 * into the descriptors, and cuda/hash_thread.h into the kernel's dispatch.
 *
 *   STRONG(constant, id, name, bytes, cpu, gpu, fields...)
 *       A user can choose it. It is computed in batches, on the CPU or the GPU.
 *   CPU_ONLY(constant, id, name, bytes, cpu, fields...)
 *       It is computed only by digests_compute and digest streams.
 *
 * id is part of the stored format, so it never changes, and a new algorithm takes the next one.
 * bytes is the size of a digest. cpu is a struct digest_cpu in cpu/, and gpu a function in cuda/.
 * The fields are the rest of a struct digest_descriptor.
 */
#ifndef SUMFS_KERNELS_DIGEST_TABLE_H
#define SUMFS_KERNELS_DIGEST_TABLE_H

/*
 * The answers are those of coreutils and b3sum, and of the CRCs' definitions bit by bit. MD5 and
 * SHA-512 cost double because CPUs have no instructions for them.
 */
/* clang-format off */
#define DIGEST_TABLE(STRONG, CPU_ONLY)                                                             \
    STRONG(DIGEST_SHA1, 0, "sha1", 20, sha1_cpu, sha1_gpu,                                         \
           .title = "SHA-1", .labels = {"sha1", "sha-1"}, .cpu_cost = 1,                           \
           .short_answer = "a9993e364706816aba3e25717850c26c9cd0d89d",                             \
           .long_answer = "38f11bc1b1f19016e253c31064e04259d944b325")                              \
    STRONG(DIGEST_MD5, 1, "md5", 16, md5_cpu, md5_gpu,                                             \
           .title = "MD5", .labels = {"md5"}, .cpu_cost = 2,                                       \
           .short_answer = "900150983cd24fb0d6963f7d28e17f72",                                     \
           .long_answer = "268c7919189d85e276d74b8c60b2f84f")                                      \
    STRONG(DIGEST_SHA256, 2, "sha256", 32, sha256_cpu, sha256_gpu,                                 \
           .title = "SHA-256", .labels = {"sha256", "sha-256", "sha2-256"}, .cpu_cost = 1,         \
           .short_answer = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",     \
           .long_answer = "6e4ecb71dc148318e2fd61efd37b906f29205b5767bea7c89625fafdd2106b91")      \
    CPU_ONLY(DIGEST_XXH3, 3, "xxh3", 8, xxh3_cpu,                                                  \
             .title = "XXH3", .cpu_cost = 0)                                                       \
    STRONG(DIGEST_SHA512, 4, "sha512", 64, sha512_cpu, sha512_gpu,                                 \
           .title = "SHA-512", .labels = {"sha512", "sha-512", "sha2-512"}, .cpu_cost = 2,         \
           .short_answer = "ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a"      \
                           "2192992a274fc1a836ba3c23a3feebbd454d4423643ce80e2a9ac94fa54ca49f",     \
           .long_answer = "72bf79456740d55c96ad9301a353d6f821910ae3b2e9b2f40220630d4fc61c2c"       \
                           "2d8ce3fa42a2fb744b39d59f08ba5f3678972b20a1c7ae5061d4919f1b1b0234")     \
    STRONG(DIGEST_BLAKE3, 5, "blake3", 32, blake3_cpu, blake3_gpu,                                 \
           .title = "BLAKE3", .labels = {"blake3", "b3"}, .cpu_cost = 1,                           \
           .short_answer = "6437b3ac38465133ffb63b75273a8db548c558465d79db03fd359c6cd5bd9d85",     \
           .long_answer = "95e2c95a62416047bbffe9a879a2f496925f111b1dadd8c6fd6dd109052d408c")      \
    STRONG(DIGEST_CRC32C, 6, "crc32c", 4, crc32c_cpu, crc32c_gpu,                                  \
           .title = "CRC-32C", .labels = {"crc32c", "crc-32c"}, .cpu_cost = 0,                     \
           .short_answer = "364b3fb7", .long_answer = "5346ebf7")                                  \
    STRONG(DIGEST_CRC64NVME, 7, "crc64nvme", 8, crc64nvme_cpu, crc64nvme_gpu,                      \
           .title = "CRC-64/NVME", .labels = {"crc64nvme", "crc-64/nvme"}, .cpu_cost = 0,          \
           .short_answer = "05e5cabb3fc1faeb", .long_answer = "0ca3cfb08ba54bc4")
/* clang-format on */

/* For the kind of row that an expansion leaves out. */
#define DIGEST_ROW_SKIP(...)

#endif
