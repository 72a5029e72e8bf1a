/* The simulated operator, who fixes errors that require action. The operator learns of a blocked event only from the
 * error message in a relay's status. */
#pragma once

struct simulation;

/* Takes random actions. Once fault injection has ended, takes only actions that lead to recovery. */
void operator_take_action(struct simulation *simulation);
