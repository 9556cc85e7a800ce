/* Two MPI ranks exchange 64 KiB messages, argv[1] times. */
#include <mpi.h>
#include <stdlib.h>

static char out[65536], in[65536];

int main(int argc, char **argv)
{
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (long left = atol(argv[1]); left > 0; left--)
        MPI_Sendrecv(out, sizeof out, MPI_CHAR, !rank, 0, in, sizeof in, MPI_CHAR, !rank, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
