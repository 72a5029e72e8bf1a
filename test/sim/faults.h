/* Injects faults into the servers and the processes between steps. */
#pragma once

struct simulation;

/* Injects at most one random fault of those that the fault profile allows. */
void faults_run_tick(struct simulation *simulation);
