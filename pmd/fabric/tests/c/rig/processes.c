/* Peers in other processes. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "rig.h"

enum { FINISH = 0xf1415 };

void use_switch(const char *options)
{
    char device[300];
    snprintf(device, sizeof device, "emu,link=%s/%d%s%s", getenv("TMPDIR"), getpid(),
             *options ? "," : "", options);
    setenv("FI_CXPMD_DEVICES", device, true);
}

struct process *spawn(void (*body)(struct process *parent))
{
    int sockets[2];
    OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
    struct process *other = zeros(sizeof *other);
    other->pid = fork();
    CHECK(other->pid >= 0);
    bool is_child = other->pid == 0;
    other->socket = sockets[is_child];
    close(sockets[!is_child]);
    if (!is_child)
        return other;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    body(other);
    close_ends();
    exit(0);
}

static void put(struct process *other, const void *bytes, size_t len)
{
    EQUAL(send(other->socket, bytes, len, MSG_NOSIGNAL), len);
}

static void get(struct process *other, void *bytes, size_t len)
{
    ssize_t got;
    UNTIL((got = recv(other->socket, bytes, len, MSG_DONTWAIT)) >= 0);
    if (got != (ssize_t)len)
        fail("the other process has ended, or is out of step");
}

void meet(struct end *end, struct process *other)
{
    char name[NAME_LEN];
    put(other, end->name, NAME_LEN);
    get(other, name, NAME_LEN);
    end->peer = other->address = insert(end, name);
}

void tell(struct process *other, uint64_t word)
{
    put(other, &word, sizeof word);
}

uint64_t hear(struct process *other)
{
    uint64_t word;
    get(other, &word, sizeof word);
    return word;
}

void linger(struct process *parent)
{
    EQUAL(hear(parent), FINISH);
}

static int reap(struct process *child)
{
    int status = -1;
    UNTIL(waitpid(child->pid, &status, WNOHANG) == child->pid);
    return status;
}

void finish(struct process *child)
{
    tell(child, FINISH);
    EQUAL(reap(child), 0);
}

void kill_process(struct process *child)
{
    int status;
    OK(kill(child->pid, SIGKILL));
    /* Without driving the ends, which another thread may be doing. */
    EQUAL(waitpid(child->pid, &status, 0), child->pid);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}
