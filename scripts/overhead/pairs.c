/* Prints the CPU microseconds of one 200-byte TLS write and its read, in memory, inside one endless POST. */
#include <openssl/ssl.h>
#include <time.h>

#define MOST_PAIRS 300000 /* fill the stated length */
#define SECONDS 2

static double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    SSL_CTX_use_certificate_chain_file(context, argv[1]);
    SSL_CTX_use_PrivateKey_file(context, argv[1], SSL_FILETYPE_PEM);
    SSL *client = SSL_new(context), *server = SSL_new(context);
    BIO *near, *far;
    BIO_new_bio_pair(&near, 0, &far, 0);
    SSL_set_bio(client, near, near);
    SSL_set_bio(server, far, far);
    for (int i = 0; i < 4; i++) {
        SSL_connect(client);
        SSL_accept(server);
    }
    char bytes[200] = "POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: 60000000\r\n\r\n{\"model\":\"", read[200];
    double end = now(CLOCK_MONOTONIC) + SECONDS, spent = now(CLOCK_THREAD_CPUTIME_ID);
    int pairs = 0;
    for (; pairs < MOST_PAIRS && (pairs % 256 || now(CLOCK_MONOTONIC) < end); pairs++) {
        if (SSL_write(client, bytes, sizeof(bytes)) != sizeof(bytes) || SSL_read(server, read, sizeof(read)) <= 0)
            return 1;
        bytes[0] = 'x';
    }
    printf("%f\n", (now(CLOCK_THREAD_CPUTIME_ID) - spent) * 1e6 / pairs);
}
