/* Generates walrelay(1) from the command and option tables. Main thread only. */
#pragma once

/* Prints the page's roff source on stdout. */
void man_page_print(void);
