add_subdirectory(sessions)

dunnock_room(engine USES dunnock_hub dunnock_text dunnock_chat dunnock_constraint dunnock_models dunnock_cpu
                         dunnock_cuda dunnock_sessions)
