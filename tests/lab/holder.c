/* Holds a connected queue pair from rxe0 to rxe1, like a job that logs nothing. A line on its
 * input makes it write to a peer that is gone, which the adapter retries and then gives up on.
 * As in NCCL, the devices are opened by a thread that then ends. With ONLY_RXE0 set, it
 * opens both but uses only the first, in loopback. */
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(x) do { if (!(x)) { perror(#x); exit(1); } } while (0)

static struct end {
    struct ibv_context *context;
    struct ibv_qp *qp;
    struct ibv_mr *mr;
    union ibv_gid gid;
    char buffer[8];
} ends[2];

static void *open_devices(void *unused) {
    struct ibv_device **device = ibv_get_device_list(NULL);
    for (; device && *device; device++)
        for (int i = 0; i < 2; i++)
            if (!strcmp(ibv_get_device_name(*device), i ? "rxe1" : "rxe0"))
                ends[i].context = ibv_open_device(*device);
    return unused;
}

static void prepare(struct end *end) {
    MUST(end->context);
    struct ibv_pd *pd = ibv_alloc_pd(end->context);
    struct ibv_cq *cq = ibv_create_cq(end->context, 4, NULL, NULL, 0);
    MUST(pd && cq);
    struct ibv_qp_init_attr shape = {
        .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap = {4, 1, 1, 1, 0}};
    MUST(end->qp = ibv_create_qp(pd, &shape));
    MUST(end->mr = ibv_reg_mr(pd, end->buffer, sizeof end->buffer, IBV_ACCESS_LOCAL_WRITE));
    MUST(!ibv_query_gid(end->context, 1, 1, &end->gid));
}

static void join(struct ibv_qp *qp, struct end *peer) {
    struct ibv_qp_attr to = {
        .qp_state = IBV_QPS_INIT, .port_num = 1, .path_mtu = IBV_MTU_1024,
        .dest_qp_num = peer->qp->qp_num, .timeout = 14, .retry_cnt = 3,
        .ah_attr = {.is_global = 1, .port_num = 1,
                    .grh = {.dgid = peer->gid, .sgid_index = 1, .hop_limit = 64}}};
    MUST(!ibv_modify_qp(qp, &to, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    to.qp_state = IBV_QPS_RTR;
    MUST(!ibv_modify_qp(qp, &to, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                 IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    to.qp_state = IBV_QPS_RTS;
    MUST(!ibv_modify_qp(qp, &to, IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                 IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

int main(void) {
    pthread_t opener;
    MUST(!pthread_create(&opener, NULL, open_devices, NULL) && !pthread_join(opener, NULL));
    MUST(ends[1].context);
    if (getenv("ONLY_RXE0"))
        ends[1].context = ends[0].context;
    prepare(&ends[0]);
    prepare(&ends[1]);
    join(ends[0].qp, &ends[1]);
    join(ends[1].qp, &ends[0]);
    MUST(puts("ready") >= 0 && !fflush(stdout));
    if (getchar() == EOF)
        return 0;
    MUST(!ibv_destroy_qp(ends[1].qp));
    struct ibv_sge data = {(uintptr_t)ends[0].buffer, sizeof ends[0].buffer, ends[0].mr->lkey};
    struct ibv_send_wr write = {.sg_list = &data, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE}, *bad;
    MUST(!ibv_post_send(ends[0].qp, &write, &bad));
    while (getchar() != EOF) {}
}
