dunnock_test(tasks USES dunnock_sessions dunnock_cpu)
